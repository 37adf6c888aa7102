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
			<Region Id="1" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.8" Area="1034.0" LengthMicrons="114.8" AreaMicrons="1034.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="1">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="30.24" Y="47.34" Z="0"/>
					<Vertex X="30.01" Y="55.87" Z="0"/>
					<Vertex X="32.28" Y="61.68" Z="0"/>
					<Vertex X="38.29" Y="67.75" Z="0"/>
					<Vertex X="44.12" Y="69.99" Z="0"/>
					<Vertex X="51.88" Y="69.99" Z="0"/>
					<Vertex X="58.71" Y="66.75" Z="0"/>
					<Vertex X="62.75" Y="62.71" Z="0"/>
					<Vertex X="65.99" Y="55.88" Z="0"/>
					<Vertex X="65.99" Y="48.12" Z="0"/>
					<Vertex X="63.72" Y="42.32" Z="0"/>
					<Vertex X="58.3" Y="36.68" Z="0"/>
					<Vertex X="52.88" Y="34.02" Z="0"/>
					<Vertex X="44.12" Y="34.01" Z="0"/>
					<Vertex X="37.29" Y="37.25" Z="0"/>
					<Vertex X="33.25" Y="41.29" Z="0"/>
					<Vertex X="30.24" Y="47.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="2" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.6" Area="1032.7" LengthMicrons="114.6" AreaMicrons="1032.7" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="2">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="105.23" Y="48.33" Z="0"/>
					<Vertex X="104.9" Y="54.98" Z="0"/>
					<Vertex X="106.66" Y="60.29" Z="0"/>
					<Vertex X="111.7" Y="66.33" Z="0"/>
					<Vertex X="119.11" Y="69.99" Z="0"/>
					<Vertex X="126.88" Y="69.99" Z="0"/>
					<Vertex X="133.29" Y="67.33" Z="0"/>
					<Vertex X="137.74" Y="62.73" Z="0"/>
					<Vertex X="139.73" Y="59.67" Z="0"/>
					<Vertex X="140.99" Y="55.87" Z="0"/>
					<Vertex X="140.99" Y="49.13" Z="0"/>
					<Vertex X="139.35" Y="43.73" Z="0"/>
					<Vertex X="137.32" Y="40.69" Z="0"/>
					<Vertex X="133.29" Y="36.67" Z="0"/>
					<Vertex X="126.88" Y="34.01" Z="0"/>
					<Vertex X="119.12" Y="34.01" Z="0"/>
					<Vertex X="113.29" Y="36.25" Z="0"/>
					<Vertex X="108.25" Y="41.29" Z="0"/>
					<Vertex X="105.23" Y="48.33" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="3" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.8" Area="1034.0" LengthMicrons="114.8" AreaMicrons="1034.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="3">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="180.24" Y="47.34" Z="0"/>
					<Vertex X="180.01" Y="55.87" Z="0"/>
					<Vertex X="182.28" Y="61.68" Z="0"/>
					<Vertex X="188.29" Y="67.75" Z="0"/>
					<Vertex X="194.12" Y="69.99" Z="0"/>
					<Vertex X="201.88" Y="69.99" Z="0"/>
					<Vertex X="208.71" Y="66.75" Z="0"/>
					<Vertex X="212.75" Y="62.71" Z="0"/>
					<Vertex X="215.99" Y="55.88" Z="0"/>
					<Vertex X="215.99" Y="48.12" Z="0"/>
					<Vertex X="213.72" Y="42.32" Z="0"/>
					<Vertex X="208.3" Y="36.68" Z="0"/>
					<Vertex X="202.88" Y="34.02" Z="0"/>
					<Vertex X="194.12" Y="34.01" Z="0"/>
					<Vertex X="187.29" Y="37.25" Z="0"/>
					<Vertex X="183.25" Y="41.29" Z="0"/>
					<Vertex X="180.24" Y="47.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="4" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.7" Area="1034.2" LengthMicrons="114.7" AreaMicrons="1034.2" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="4">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="255.23" Y="48.34" Z="0"/>
					<Vertex X="254.9" Y="54.98" Z="0"/>
					<Vertex X="256.67" Y="60.29" Z="0"/>
					<Vertex X="261.7" Y="66.32" Z="0"/>
					<Vertex X="269.11" Y="69.98" Z="0"/>
					<Vertex X="276.88" Y="69.99" Z="0"/>
					<Vertex X="283.29" Y="67.32" Z="0"/>
					<Vertex X="287.74" Y="62.72" Z="0"/>
					<Vertex X="289.73" Y="59.66" Z="0"/>
					<Vertex X="290.99" Y="55.87" Z="0"/>
					<Vertex X="290.99" Y="49.13" Z="0"/>
					<Vertex X="289.34" Y="43.73" Z="0"/>
					<Vertex X="287.32" Y="40.69" Z="0"/>
					<Vertex X="283.29" Y="36.67" Z="0"/>
					<Vertex X="276.88" Y="34.01" Z="0"/>
					<Vertex X="269.12" Y="34.01" Z="0"/>
					<Vertex X="263.29" Y="36.25" Z="0"/>
					<Vertex X="257.67" Y="41.71" Z="0"/>
					<Vertex X="255.23" Y="48.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="5" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.7" Area="1033.0" LengthMicrons="114.7" AreaMicrons="1033.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="5">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="330.23" Y="47.34" Z="0"/>
					<Vertex X="330.01" Y="55.87" Z="0"/>
					<Vertex X="332.28" Y="61.68" Z="0"/>
					<Vertex X="338.28" Y="67.75" Z="0"/>
					<Vertex X="344.12" Y="69.99" Z="0"/>
					<Vertex X="351.89" Y="69.99" Z="0"/>
					<Vertex X="358.71" Y="66.75" Z="0"/>
					<Vertex X="362.75" Y="62.71" Z="0"/>
					<Vertex X="365.99" Y="55.89" Z="0"/>
					<Vertex X="365.99" Y="48.12" Z="0"/>
					<Vertex X="363.72" Y="42.32" Z="0"/>
					<Vertex X="359.3" Y="37.67" Z="0"/>
					<Vertex X="352.88" Y="34.02" Z="0"/>
					<Vertex X="344.12" Y="34.01" Z="0"/>
					<Vertex X="337.29" Y="37.25" Z="0"/>
					<Vertex X="333.25" Y="41.28" Z="0"/>
					<Vertex X="330.23" Y="47.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="6" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.8" Area="1034.0" LengthMicrons="114.8" AreaMicrons="1034.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="6">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="30.24" Y="127.34" Z="0"/>
					<Vertex X="30.01" Y="135.87" Z="0"/>
					<Vertex X="32.28" Y="141.68" Z="0"/>
					<Vertex X="38.29" Y="147.75" Z="0"/>
					<Vertex X="44.12" Y="149.99" Z="0"/>
					<Vertex X="51.88" Y="149.99" Z="0"/>
					<Vertex X="58.71" Y="146.75" Z="0"/>
					<Vertex X="62.75" Y="142.71" Z="0"/>
					<Vertex X="65.99" Y="135.88" Z="0"/>
					<Vertex X="65.99" Y="128.12" Z="0"/>
					<Vertex X="63.72" Y="122.32" Z="0"/>
					<Vertex X="58.3" Y="116.68" Z="0"/>
					<Vertex X="52.88" Y="114.02" Z="0"/>
					<Vertex X="44.12" Y="114.01" Z="0"/>
					<Vertex X="37.29" Y="117.25" Z="0"/>
					<Vertex X="33.25" Y="121.29" Z="0"/>
					<Vertex X="30.24" Y="127.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="7" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.6" Area="1032.7" LengthMicrons="114.6" AreaMicrons="1032.7" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="7">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="105.23" Y="128.33" Z="0"/>
					<Vertex X="104.9" Y="134.98" Z="0"/>
					<Vertex X="106.66" Y="140.29" Z="0"/>
					<Vertex X="111.7" Y="146.33" Z="0"/>
					<Vertex X="119.11" Y="149.99" Z="0"/>
					<Vertex X="126.88" Y="149.99" Z="0"/>
					<Vertex X="133.29" Y="147.33" Z="0"/>
					<Vertex X="137.74" Y="142.73" Z="0"/>
					<Vertex X="139.73" Y="139.67" Z="0"/>
					<Vertex X="140.99" Y="135.87" Z="0"/>
					<Vertex X="140.99" Y="129.13" Z="0"/>
					<Vertex X="139.35" Y="123.73" Z="0"/>
					<Vertex X="137.32" Y="120.69" Z="0"/>
					<Vertex X="133.29" Y="116.67" Z="0"/>
					<Vertex X="126.88" Y="114.01" Z="0"/>
					<Vertex X="119.12" Y="114.01" Z="0"/>
					<Vertex X="113.29" Y="116.25" Z="0"/>
					<Vertex X="108.25" Y="121.29" Z="0"/>
					<Vertex X="105.23" Y="128.33" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="8" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.8" Area="1034.0" LengthMicrons="114.8" AreaMicrons="1034.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="8">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="180.24" Y="127.34" Z="0"/>
					<Vertex X="180.01" Y="135.87" Z="0"/>
					<Vertex X="182.28" Y="141.68" Z="0"/>
					<Vertex X="188.29" Y="147.75" Z="0"/>
					<Vertex X="194.12" Y="149.99" Z="0"/>
					<Vertex X="201.88" Y="149.99" Z="0"/>
					<Vertex X="208.71" Y="146.75" Z="0"/>
					<Vertex X="212.75" Y="142.71" Z="0"/>
					<Vertex X="215.99" Y="135.88" Z="0"/>
					<Vertex X="215.99" Y="128.12" Z="0"/>
					<Vertex X="213.72" Y="122.32" Z="0"/>
					<Vertex X="208.3" Y="116.68" Z="0"/>
					<Vertex X="202.88" Y="114.02" Z="0"/>
					<Vertex X="194.12" Y="114.01" Z="0"/>
					<Vertex X="187.29" Y="117.25" Z="0"/>
					<Vertex X="183.25" Y="121.29" Z="0"/>
					<Vertex X="180.24" Y="127.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="9" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.7" Area="1034.2" LengthMicrons="114.7" AreaMicrons="1034.2" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="9">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="255.23" Y="128.34" Z="0"/>
					<Vertex X="254.9" Y="134.98" Z="0"/>
					<Vertex X="256.67" Y="140.29" Z="0"/>
					<Vertex X="261.7" Y="146.32" Z="0"/>
					<Vertex X="269.11" Y="149.98" Z="0"/>
					<Vertex X="276.88" Y="149.99" Z="0"/>
					<Vertex X="283.29" Y="147.32" Z="0"/>
					<Vertex X="287.74" Y="142.72" Z="0"/>
					<Vertex X="289.73" Y="139.66" Z="0"/>
					<Vertex X="290.99" Y="135.87" Z="0"/>
					<Vertex X="290.99" Y="129.13" Z="0"/>
					<Vertex X="289.34" Y="123.73" Z="0"/>
					<Vertex X="287.32" Y="120.69" Z="0"/>
					<Vertex X="283.29" Y="116.67" Z="0"/>
					<Vertex X="276.88" Y="114.01" Z="0"/>
					<Vertex X="269.12" Y="114.01" Z="0"/>
					<Vertex X="263.29" Y="116.25" Z="0"/>
					<Vertex X="257.67" Y="121.71" Z="0"/>
					<Vertex X="255.23" Y="128.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="10" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.8" Area="1034.0" LengthMicrons="114.8" AreaMicrons="1034.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="10">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="330.24" Y="127.34" Z="0"/>
					<Vertex X="330.01" Y="135.87" Z="0"/>
					<Vertex X="332.28" Y="141.68" Z="0"/>
					<Vertex X="338.29" Y="147.75" Z="0"/>
					<Vertex X="344.12" Y="149.99" Z="0"/>
					<Vertex X="351.88" Y="149.99" Z="0"/>
					<Vertex X="358.71" Y="146.75" Z="0"/>
					<Vertex X="362.75" Y="142.71" Z="0"/>
					<Vertex X="365.99" Y="135.88" Z="0"/>
					<Vertex X="365.99" Y="128.12" Z="0"/>
					<Vertex X="363.72" Y="122.32" Z="0"/>
					<Vertex X="358.3" Y="116.68" Z="0"/>
					<Vertex X="352.88" Y="114.02" Z="0"/>
					<Vertex X="344.12" Y="114.01" Z="0"/>
					<Vertex X="337.29" Y="117.25" Z="0"/>
					<Vertex X="333.25" Y="121.29" Z="0"/>
					<Vertex X="330.24" Y="127.34" Z="0"/>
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
