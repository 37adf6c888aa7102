<Annotations MicronsPerPixel="1.000000">
	<Annotation Id="1" Name="Red" ReadOnly="0" NameReadOnly="0" LineColorReadOnly="0" Incremental="0" Type="4" LineColor="200" Visible="1" Selected="0" MarkupImagePath="" MacroName="">
		<Attributes>
			<Attribute Name="Description" Id="0" Value="histobridge: predicted"/>
		</Attributes>
		<Regions>
			<RegionAttributeHeaders>
				<AttributeHeader Id="9999" Name="Region" ColumnWidth="-1"/>
				<AttributeHeader Id="9997" Name="Length" ColumnWidth="-1"/>
				<AttributeHeader Id="9996" Name="Area" ColumnWidth="-1"/>
				<AttributeHeader Id="9998" Name="Text" ColumnWidth="-1"/>
				<AttributeHeader Id="2" Name="histobridge" ColumnWidth="-1"/>
			</RegionAttributeHeaders>
			<Region Id="2" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.7" Area="1031.9" LengthMicrons="114.7" AreaMicrons="1031.9" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="2">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="102" Y="45" Z="0"/>
					<Vertex X="102" Y="54" Z="0"/>
					<Vertex X="105" Y="60" Z="0"/>
					<Vertex X="110" Y="66" Z="0"/>
					<Vertex X="117" Y="68" Z="0"/>
					<Vertex X="124" Y="68" Z="0"/>
					<Vertex X="131" Y="65" Z="0"/>
					<Vertex X="135" Y="61" Z="0"/>
					<Vertex X="138" Y="54" Z="0"/>
					<Vertex X="138" Y="46" Z="0"/>
					<Vertex X="136" Y="40" Z="0"/>
					<Vertex X="130" Y="35" Z="0"/>
					<Vertex X="125" Y="32" Z="0"/>
					<Vertex X="116" Y="32" Z="0"/>
					<Vertex X="109" Y="35" Z="0"/>
					<Vertex X="105" Y="39" Z="0"/>
					<Vertex X="102" Y="45" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="3" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.7" Area="1033.9" LengthMicrons="114.7" AreaMicrons="1033.9" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="3">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="177" Y="46" Z="0"/>
					<Vertex X="177" Y="53" Z="0"/>
					<Vertex X="179" Y="58" Z="0"/>
					<Vertex X="184" Y="64" Z="0"/>
					<Vertex X="191" Y="68" Z="0"/>
					<Vertex X="199" Y="68" Z="0"/>
					<Vertex X="205" Y="65" Z="0"/>
					<Vertex X="210" Y="61" Z="0"/>
					<Vertex X="212" Y="58" Z="0"/>
					<Vertex X="213" Y="54" Z="0"/>
					<Vertex X="213" Y="47" Z="0"/>
					<Vertex X="211" Y="42" Z="0"/>
					<Vertex X="209" Y="39" Z="0"/>
					<Vertex X="205" Y="35" Z="0"/>
					<Vertex X="199" Y="32" Z="0"/>
					<Vertex X="190" Y="32" Z="0"/>
					<Vertex X="185" Y="34" Z="0"/>
					<Vertex X="180" Y="39" Z="0"/>
					<Vertex X="177" Y="46" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="4" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.7" Area="1031.9" LengthMicrons="114.7" AreaMicrons="1031.9" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="4">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="252" Y="45" Z="0"/>
					<Vertex X="252" Y="54" Z="0"/>
					<Vertex X="255" Y="60" Z="0"/>
					<Vertex X="260" Y="66" Z="0"/>
					<Vertex X="267" Y="68" Z="0"/>
					<Vertex X="274" Y="68" Z="0"/>
					<Vertex X="281" Y="65" Z="0"/>
					<Vertex X="285" Y="61" Z="0"/>
					<Vertex X="288" Y="54" Z="0"/>
					<Vertex X="288" Y="46" Z="0"/>
					<Vertex X="286" Y="40" Z="0"/>
					<Vertex X="280" Y="35" Z="0"/>
					<Vertex X="275" Y="32" Z="0"/>
					<Vertex X="266" Y="32" Z="0"/>
					<Vertex X="259" Y="35" Z="0"/>
					<Vertex X="255" Y="39" Z="0"/>
					<Vertex X="252" Y="45" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="5" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.8" Area="1036.1" LengthMicrons="114.8" AreaMicrons="1036.1" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="5">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="327" Y="46" Z="0"/>
					<Vertex X="327" Y="53" Z="0"/>
					<Vertex X="329" Y="58" Z="0"/>
					<Vertex X="334" Y="64" Z="0"/>
					<Vertex X="341" Y="68" Z="0"/>
					<Vertex X="349" Y="68" Z="0"/>
					<Vertex X="355" Y="65" Z="0"/>
					<Vertex X="360" Y="61" Z="0"/>
					<Vertex X="362" Y="58" Z="0"/>
					<Vertex X="363" Y="54" Z="0"/>
					<Vertex X="363" Y="48" Z="0"/>
					<Vertex X="362" Y="42" Z="0"/>
					<Vertex X="359" Y="39" Z="0"/>
					<Vertex X="355" Y="35" Z="0"/>
					<Vertex X="350" Y="32" Z="0"/>
					<Vertex X="340" Y="32" Z="0"/>
					<Vertex X="335" Y="34" Z="0"/>
					<Vertex X="330" Y="40" Z="0"/>
					<Vertex X="327" Y="46" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="6" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.8" Area="1036.1" LengthMicrons="114.8" AreaMicrons="1036.1" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="6">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="27" Y="126" Z="0"/>
					<Vertex X="27" Y="133" Z="0"/>
					<Vertex X="29" Y="138" Z="0"/>
					<Vertex X="34" Y="144" Z="0"/>
					<Vertex X="41" Y="148" Z="0"/>
					<Vertex X="49" Y="148" Z="0"/>
					<Vertex X="55" Y="145" Z="0"/>
					<Vertex X="60" Y="141" Z="0"/>
					<Vertex X="62" Y="138" Z="0"/>
					<Vertex X="63" Y="134" Z="0"/>
					<Vertex X="63" Y="128" Z="0"/>
					<Vertex X="62" Y="122" Z="0"/>
					<Vertex X="59" Y="119" Z="0"/>
					<Vertex X="55" Y="115" Z="0"/>
					<Vertex X="50" Y="112" Z="0"/>
					<Vertex X="40" Y="112" Z="0"/>
					<Vertex X="35" Y="114" Z="0"/>
					<Vertex X="30" Y="120" Z="0"/>
					<Vertex X="27" Y="126" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="7" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.7" Area="1031.9" LengthMicrons="114.7" AreaMicrons="1031.9" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="7">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="102" Y="125" Z="0"/>
					<Vertex X="102" Y="134" Z="0"/>
					<Vertex X="105" Y="140" Z="0"/>
					<Vertex X="110" Y="146" Z="0"/>
					<Vertex X="117" Y="148" Z="0"/>
					<Vertex X="124" Y="148" Z="0"/>
					<Vertex X="131" Y="145" Z="0"/>
					<Vertex X="135" Y="141" Z="0"/>
					<Vertex X="138" Y="134" Z="0"/>
					<Vertex X="138" Y="126" Z="0"/>
					<Vertex X="136" Y="120" Z="0"/>
					<Vertex X="130" Y="115" Z="0"/>
					<Vertex X="125" Y="112" Z="0"/>
					<Vertex X="116" Y="112" Z="0"/>
					<Vertex X="109" Y="115" Z="0"/>
					<Vertex X="105" Y="119" Z="0"/>
					<Vertex X="102" Y="125" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="8" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.8" Area="1035.0" LengthMicrons="114.8" AreaMicrons="1035.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="8">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="177" Y="126" Z="0"/>
					<Vertex X="177" Y="133" Z="0"/>
					<Vertex X="179" Y="138" Z="0"/>
					<Vertex X="184" Y="144" Z="0"/>
					<Vertex X="191" Y="148" Z="0"/>
					<Vertex X="199" Y="148" Z="0"/>
					<Vertex X="205" Y="145" Z="0"/>
					<Vertex X="210" Y="141" Z="0"/>
					<Vertex X="212" Y="138" Z="0"/>
					<Vertex X="213" Y="134" Z="0"/>
					<Vertex X="213" Y="127" Z="0"/>
					<Vertex X="211" Y="122" Z="0"/>
					<Vertex X="209" Y="119" Z="0"/>
					<Vertex X="205" Y="115" Z="0"/>
					<Vertex X="199" Y="112" Z="0"/>
					<Vertex X="190" Y="112" Z="0"/>
					<Vertex X="185" Y="114" Z="0"/>
					<Vertex X="180" Y="120" Z="0"/>
					<Vertex X="177" Y="126" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="9" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.7" Area="1033.1" LengthMicrons="114.7" AreaMicrons="1033.1" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="9">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="252" Y="125" Z="0"/>
					<Vertex X="252" Y="134" Z="0"/>
					<Vertex X="254" Y="140" Z="0"/>
					<Vertex X="260" Y="145" Z="0"/>
					<Vertex X="266" Y="148" Z="0"/>
					<Vertex X="274" Y="148" Z="0"/>
					<Vertex X="281" Y="145" Z="0"/>
					<Vertex X="285" Y="141" Z="0"/>
					<Vertex X="288" Y="134" Z="0"/>
					<Vertex X="288" Y="126" Z="0"/>
					<Vertex X="286" Y="120" Z="0"/>
					<Vertex X="280" Y="115" Z="0"/>
					<Vertex X="275" Y="112" Z="0"/>
					<Vertex X="266" Y="112" Z="0"/>
					<Vertex X="259" Y="115" Z="0"/>
					<Vertex X="255" Y="119" Z="0"/>
					<Vertex X="252" Y="125" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="10" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.8" Area="1036.1" LengthMicrons="114.8" AreaMicrons="1036.1" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="10">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="327" Y="126" Z="0"/>
					<Vertex X="327" Y="133" Z="0"/>
					<Vertex X="329" Y="138" Z="0"/>
					<Vertex X="334" Y="144" Z="0"/>
					<Vertex X="341" Y="148" Z="0"/>
					<Vertex X="349" Y="148" Z="0"/>
					<Vertex X="355" Y="145" Z="0"/>
					<Vertex X="360" Y="141" Z="0"/>
					<Vertex X="362" Y="138" Z="0"/>
					<Vertex X="363" Y="134" Z="0"/>
					<Vertex X="363" Y="128" Z="0"/>
					<Vertex X="362" Y="122" Z="0"/>
					<Vertex X="359" Y="119" Z="0"/>
					<Vertex X="355" Y="115" Z="0"/>
					<Vertex X="350" Y="112" Z="0"/>
					<Vertex X="340" Y="112" Z="0"/>
					<Vertex X="335" Y="114" Z="0"/>
					<Vertex X="330" Y="120" Z="0"/>
					<Vertex X="327" Y="126" Z="0"/>
				</Vertices>
			</Region>
		</Regions>
		<Plots/>
	</Annotation>
	<Annotation Id="2" Name="Reviewed" ReadOnly="0" NameReadOnly="0" LineColorReadOnly="0" Incremental="0" Type="4" LineColor="0" Visible="1" Selected="0" MarkupImagePath="" MacroName="">
		<Attributes/>
		<Regions>
			<RegionAttributeHeaders>
				<AttributeHeader Id="9999" Name="Region" ColumnWidth="-1"/>
				<AttributeHeader Id="9997" Name="Length" ColumnWidth="-1"/>
				<AttributeHeader Id="9996" Name="Area" ColumnWidth="-1"/>
				<AttributeHeader Id="9998" Name="Text" ColumnWidth="-1"/>
			</RegionAttributeHeaders>
		</Regions>
		<Plots/>
	</Annotation>
</Annotations>