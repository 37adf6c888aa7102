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
			<Region Id="1" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.8" Area="1035.0" LengthMicrons="114.8" AreaMicrons="1035.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="1">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="33.23" Y="50.34" Z="0"/>
					<Vertex X="32.9" Y="56.98" Z="0"/>
					<Vertex X="34.67" Y="62.29" Z="0"/>
					<Vertex X="39.7" Y="68.32" Z="0"/>
					<Vertex X="47.11" Y="71.98" Z="0"/>
					<Vertex X="54.88" Y="71.98" Z="0"/>
					<Vertex X="61.29" Y="69.32" Z="0"/>
					<Vertex X="65.74" Y="64.72" Z="0"/>
					<Vertex X="67.72" Y="61.66" Z="0"/>
					<Vertex X="68.99" Y="57.87" Z="0"/>
					<Vertex X="68.99" Y="51.13" Z="0"/>
					<Vertex X="67.34" Y="45.73" Z="0"/>
					<Vertex X="65.32" Y="42.7" Z="0"/>
					<Vertex X="61.29" Y="38.67" Z="0"/>
					<Vertex X="54.88" Y="36.02" Z="0"/>
					<Vertex X="46.12" Y="36.01" Z="0"/>
					<Vertex X="41.29" Y="38.26" Z="0"/>
					<Vertex X="35.68" Y="43.71" Z="0"/>
					<Vertex X="33.23" Y="50.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="2" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.7" Area="1033.0" LengthMicrons="114.7" AreaMicrons="1033.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="2">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="108.23" Y="49.34" Z="0"/>
					<Vertex X="108.01" Y="57.87" Z="0"/>
					<Vertex X="110.28" Y="63.68" Z="0"/>
					<Vertex X="116.28" Y="69.75" Z="0"/>
					<Vertex X="122.12" Y="71.99" Z="0"/>
					<Vertex X="129.89" Y="71.99" Z="0"/>
					<Vertex X="136.71" Y="68.75" Z="0"/>
					<Vertex X="140.75" Y="64.71" Z="0"/>
					<Vertex X="143.99" Y="57.89" Z="0"/>
					<Vertex X="143.99" Y="50.12" Z="0"/>
					<Vertex X="141.72" Y="44.32" Z="0"/>
					<Vertex X="137.3" Y="39.67" Z="0"/>
					<Vertex X="130.88" Y="36.02" Z="0"/>
					<Vertex X="122.12" Y="36.01" Z="0"/>
					<Vertex X="115.29" Y="39.25" Z="0"/>
					<Vertex X="111.25" Y="43.28" Z="0"/>
					<Vertex X="108.23" Y="49.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="3" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.8" Area="1036.1" LengthMicrons="114.8" AreaMicrons="1036.1" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="3">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="183.24" Y="50.34" Z="0"/>
					<Vertex X="182.91" Y="56.98" Z="0"/>
					<Vertex X="184.67" Y="62.28" Z="0"/>
					<Vertex X="189.71" Y="68.32" Z="0"/>
					<Vertex X="197.12" Y="71.98" Z="0"/>
					<Vertex X="204.88" Y="71.98" Z="0"/>
					<Vertex X="211.28" Y="69.32" Z="0"/>
					<Vertex X="215.73" Y="64.72" Z="0"/>
					<Vertex X="217.72" Y="61.66" Z="0"/>
					<Vertex X="218.98" Y="57.87" Z="0"/>
					<Vertex X="219.09" Y="52.02" Z="0"/>
					<Vertex X="217.72" Y="46.35" Z="0"/>
					<Vertex X="215.31" Y="42.7" Z="0"/>
					<Vertex X="211.29" Y="38.68" Z="0"/>
					<Vertex X="205.87" Y="36.03" Z="0"/>
					<Vertex X="196.13" Y="36.02" Z="0"/>
					<Vertex X="191.29" Y="38.26" Z="0"/>
					<Vertex X="185.68" Y="43.72" Z="0"/>
					<Vertex X="183.24" Y="50.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="4" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.7" Area="1033.1" LengthMicrons="114.7" AreaMicrons="1033.1" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="4">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="258.24" Y="49.34" Z="0"/>
					<Vertex X="258.02" Y="57.87" Z="0"/>
					<Vertex X="260.29" Y="63.68" Z="0"/>
					<Vertex X="265.71" Y="69.32" Z="0"/>
					<Vertex X="272.12" Y="71.98" Z="0"/>
					<Vertex X="279.88" Y="71.98" Z="0"/>
					<Vertex X="286.71" Y="68.74" Z="0"/>
					<Vertex X="290.74" Y="64.71" Z="0"/>
					<Vertex X="293.98" Y="57.88" Z="0"/>
					<Vertex X="293.98" Y="50.12" Z="0"/>
					<Vertex X="291.71" Y="44.32" Z="0"/>
					<Vertex X="286.29" Y="38.68" Z="0"/>
					<Vertex X="280.87" Y="36.02" Z="0"/>
					<Vertex X="272.12" Y="36.02" Z="0"/>
					<Vertex X="265.29" Y="39.26" Z="0"/>
					<Vertex X="261.26" Y="43.29" Z="0"/>
					<Vertex X="258.24" Y="49.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="5" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.8" Area="1035.0" LengthMicrons="114.8" AreaMicrons="1035.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="5">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="333.23" Y="50.34" Z="0"/>
					<Vertex X="332.9" Y="56.98" Z="0"/>
					<Vertex X="334.67" Y="62.29" Z="0"/>
					<Vertex X="339.7" Y="68.32" Z="0"/>
					<Vertex X="347.11" Y="71.98" Z="0"/>
					<Vertex X="354.88" Y="71.98" Z="0"/>
					<Vertex X="361.29" Y="69.32" Z="0"/>
					<Vertex X="365.74" Y="64.72" Z="0"/>
					<Vertex X="367.72" Y="61.66" Z="0"/>
					<Vertex X="368.99" Y="57.87" Z="0"/>
					<Vertex X="368.99" Y="51.13" Z="0"/>
					<Vertex X="367.34" Y="45.73" Z="0"/>
					<Vertex X="365.32" Y="42.7" Z="0"/>
					<Vertex X="361.29" Y="38.67" Z="0"/>
					<Vertex X="354.88" Y="36.02" Z="0"/>
					<Vertex X="346.12" Y="36.01" Z="0"/>
					<Vertex X="341.29" Y="38.26" Z="0"/>
					<Vertex X="335.68" Y="43.71" Z="0"/>
					<Vertex X="333.23" Y="50.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="6" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.8" Area="1035.0" LengthMicrons="114.8" AreaMicrons="1035.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="6">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="33.23" Y="130.34" Z="0"/>
					<Vertex X="32.9" Y="136.98" Z="0"/>
					<Vertex X="34.67" Y="142.29" Z="0"/>
					<Vertex X="39.7" Y="148.32" Z="0"/>
					<Vertex X="47.11" Y="151.98" Z="0"/>
					<Vertex X="54.88" Y="151.98" Z="0"/>
					<Vertex X="61.29" Y="149.32" Z="0"/>
					<Vertex X="65.74" Y="144.72" Z="0"/>
					<Vertex X="67.72" Y="141.66" Z="0"/>
					<Vertex X="68.99" Y="137.87" Z="0"/>
					<Vertex X="68.99" Y="131.13" Z="0"/>
					<Vertex X="67.34" Y="125.73" Z="0"/>
					<Vertex X="65.32" Y="122.7" Z="0"/>
					<Vertex X="61.29" Y="118.67" Z="0"/>
					<Vertex X="54.88" Y="116.02" Z="0"/>
					<Vertex X="46.12" Y="116.01" Z="0"/>
					<Vertex X="41.29" Y="118.26" Z="0"/>
					<Vertex X="35.68" Y="123.71" Z="0"/>
					<Vertex X="33.23" Y="130.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="7" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.7" Area="1033.0" LengthMicrons="114.7" AreaMicrons="1033.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="7">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="108.23" Y="129.34" Z="0"/>
					<Vertex X="108.01" Y="137.87" Z="0"/>
					<Vertex X="110.28" Y="143.68" Z="0"/>
					<Vertex X="116.28" Y="149.75" Z="0"/>
					<Vertex X="122.12" Y="151.99" Z="0"/>
					<Vertex X="129.89" Y="151.99" Z="0"/>
					<Vertex X="136.71" Y="148.75" Z="0"/>
					<Vertex X="140.75" Y="144.71" Z="0"/>
					<Vertex X="143.99" Y="137.89" Z="0"/>
					<Vertex X="143.99" Y="130.12" Z="0"/>
					<Vertex X="141.72" Y="124.32" Z="0"/>
					<Vertex X="137.3" Y="119.67" Z="0"/>
					<Vertex X="130.88" Y="116.02" Z="0"/>
					<Vertex X="122.12" Y="116.01" Z="0"/>
					<Vertex X="115.29" Y="119.25" Z="0"/>
					<Vertex X="111.25" Y="123.28" Z="0"/>
					<Vertex X="108.23" Y="129.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="8" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.8" Area="1036.1" LengthMicrons="114.8" AreaMicrons="1036.1" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="8">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="183.24" Y="130.34" Z="0"/>
					<Vertex X="182.91" Y="136.98" Z="0"/>
					<Vertex X="184.67" Y="142.28" Z="0"/>
					<Vertex X="189.71" Y="148.32" Z="0"/>
					<Vertex X="197.12" Y="151.98" Z="0"/>
					<Vertex X="204.88" Y="151.98" Z="0"/>
					<Vertex X="211.28" Y="149.32" Z="0"/>
					<Vertex X="215.73" Y="144.72" Z="0"/>
					<Vertex X="217.72" Y="141.66" Z="0"/>
					<Vertex X="218.98" Y="137.87" Z="0"/>
					<Vertex X="219.09" Y="132.02" Z="0"/>
					<Vertex X="217.72" Y="126.35" Z="0"/>
					<Vertex X="215.31" Y="122.7" Z="0"/>
					<Vertex X="211.29" Y="118.68" Z="0"/>
					<Vertex X="205.87" Y="116.03" Z="0"/>
					<Vertex X="196.13" Y="116.02" Z="0"/>
					<Vertex X="191.29" Y="118.26" Z="0"/>
					<Vertex X="185.68" Y="123.72" Z="0"/>
					<Vertex X="183.24" Y="130.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="9" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.7" Area="1033.1" LengthMicrons="114.7" AreaMicrons="1033.1" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="9">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="258.24" Y="129.34" Z="0"/>
					<Vertex X="258.02" Y="137.87" Z="0"/>
					<Vertex X="260.29" Y="143.68" Z="0"/>
					<Vertex X="265.71" Y="149.32" Z="0"/>
					<Vertex X="272.12" Y="151.98" Z="0"/>
					<Vertex X="279.88" Y="151.98" Z="0"/>
					<Vertex X="286.71" Y="148.74" Z="0"/>
					<Vertex X="290.74" Y="144.71" Z="0"/>
					<Vertex X="293.98" Y="137.88" Z="0"/>
					<Vertex X="293.98" Y="130.12" Z="0"/>
					<Vertex X="291.71" Y="124.32" Z="0"/>
					<Vertex X="286.29" Y="118.68" Z="0"/>
					<Vertex X="280.87" Y="116.02" Z="0"/>
					<Vertex X="272.12" Y="116.02" Z="0"/>
					<Vertex X="265.29" Y="119.26" Z="0"/>
					<Vertex X="261.26" Y="123.29" Z="0"/>
					<Vertex X="258.24" Y="129.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="10" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.8" Area="1035.0" LengthMicrons="114.8" AreaMicrons="1035.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="10">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="333.23" Y="130.34" Z="0"/>
					<Vertex X="332.9" Y="136.98" Z="0"/>
					<Vertex X="334.67" Y="142.29" Z="0"/>
					<Vertex X="339.7" Y="148.32" Z="0"/>
					<Vertex X="347.11" Y="151.98" Z="0"/>
					<Vertex X="354.88" Y="151.98" Z="0"/>
					<Vertex X="361.29" Y="149.32" Z="0"/>
					<Vertex X="365.74" Y="144.72" Z="0"/>
					<Vertex X="367.72" Y="141.66" Z="0"/>
					<Vertex X="368.99" Y="137.87" Z="0"/>
					<Vertex X="368.99" Y="131.13" Z="0"/>
					<Vertex X="367.34" Y="125.73" Z="0"/>
					<Vertex X="365.32" Y="122.7" Z="0"/>
					<Vertex X="361.29" Y="118.67" Z="0"/>
					<Vertex X="354.88" Y="116.02" Z="0"/>
					<Vertex X="346.12" Y="116.01" Z="0"/>
					<Vertex X="341.29" Y="118.26" Z="0"/>
					<Vertex X="335.68" Y="123.71" Z="0"/>
					<Vertex X="333.23" Y="130.34" Z="0"/>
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
